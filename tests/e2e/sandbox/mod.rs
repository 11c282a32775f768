//! What a test sees, and what becomes of its processes.
