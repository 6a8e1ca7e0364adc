"""What several front ends lower alike."""
