"""Installing a project's requirements on a machine without CUDA."""
