# Pure functions on arrays, over GSL.
