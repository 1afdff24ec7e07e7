#pragma once

#include "qgraph/qc-layer.h"
