"""What runs inside the worker: it loads the user's function, and hands it each call's tensors."""
