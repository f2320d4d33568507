"""What operators are defined with: types, sizes, subgraphs, the registry and the evaluator."""
