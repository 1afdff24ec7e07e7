/* The path under which version 0.1.0 installed this header. */
#include "data/qc-dataset.h"
