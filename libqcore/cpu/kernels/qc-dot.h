/* The product that qc-conv.h and qc-winograd.h are built on. The including file defines:
 *   DEPTH                 the elements in a lane; 1 means float
 *   PANEL_VECTORS         the widest tile
 *   TILE_ROWS(vectors)    the height of a tile, from 4 to MAX_TILE_ROWS
 *   Sums                  Ints or Floats
 *   dot(sums, x, w)       adds the products of the elements in each lane
 * and may define what has a default here. */
#pragma once

#define CACHE_LINE 64
#define INPUT_SIZE (DEPTH == 1 ? (int)sizeof(float) : 1)

/* 128 where the products take signed bytes. */
#ifndef INPUT_SHIFT
#define INPUT_SHIFT 0
#endif

/* As in QcConvKernels. */
#ifndef DOT_COST
#define DOT_COST 1
#endif
#ifndef JOINED_LANES
#define JOINED_LANES 1
#endif

/* dot() with the one lane at `source` in every lane of x. */
#ifndef DOT_LANE
#define DOT_LANE(sums, source, w) dot(sums, splat_lane(source), w)
#endif
