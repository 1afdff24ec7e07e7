/* qc-conv.h for floats. The including file defines PANEL_VECTORS and TILE_ROWS. */
#pragma once

#include "cpu/kernels/qc-dot-f32.h"

#include "cpu/kernels/qc-conv.h"
