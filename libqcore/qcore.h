/* The public interface of libqcore. */
#pragma once

#include "analyze/qc-analyzer.h"
#include "analyze/qc-dumps.h"
#include "base/qc-error.h"
#include "base/qc-registry.h"
#include "base/qc-tensor.h"
#include "calibrate/qc-observer.h"
#include "data/qc-dataset.h"
#include "image/qc-preprocessor.h"
#include "model/qc-batcher.h"
#include "model/qc-calibrator.h"
#include "model/qc-exporter.h"
#include "model/qc-importer.h"
#include "model/qc-quantizer.h"
#include "model/qc-session.h"
#include "quantize/qc-platform.h"
#include "results/qc-predictor.h"
