"""The GPU back end: loop IR to PTX text, and to the plan of its launches."""
