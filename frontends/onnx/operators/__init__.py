"""A converter for each ONNX operator, by family. Importing a family adds it to the table.

`table.py` lists the families, and imports them as they are needed.
"""
