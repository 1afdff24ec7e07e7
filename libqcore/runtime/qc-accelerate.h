#pragma once

#include "runtime/qc-engine.h"

/* What "auto" means: an engine on a GPU, if there is one and the graph suits it; or else NULL.
 * `cpu` is an engine for the same graph, which the GPU must agree with and outrun. */
QcEngine *qc_engine_accelerate(QcEngine *cpu);
