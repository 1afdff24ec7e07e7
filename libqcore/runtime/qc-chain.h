#pragma once

#include "qgraph/qc-chain.h"
