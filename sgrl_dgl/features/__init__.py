"""All that is fitted on the inputs, and stored with the model."""
