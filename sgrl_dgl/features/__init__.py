"""All that is fitted on a graph without gradient steps, and stored with the model.

`table_encoder` turns raw tables into one matrix of features. `preprocessing` and `principal` turn
that matrix into the encoders' input. `views/` holds the blocks of the default model's embedding.
"""
