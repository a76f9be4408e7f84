"""`tobvg export-model`: a model as ONNX graphs, with the code that runs them."""
