"""The network of the bundled and the large model, which fits surfaces to the points nearby."""
