//! Sample orders that any package can name as `//corpus:samples`. There is no code.
