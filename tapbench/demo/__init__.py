"""`tapbench demo`: a bundled recording of real servers, played through the real proxy."""
