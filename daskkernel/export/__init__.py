"""A fitted model as an ONNX graph. It needs the extra ``onnx``."""
