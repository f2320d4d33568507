# Only Cython can call this module.
