"""The rules that a whole module must keep."""
