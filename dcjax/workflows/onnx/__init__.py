"""ONNX files for deployment. These modules need the `onnx` extra."""
