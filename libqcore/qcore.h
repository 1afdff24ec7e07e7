/* The public interface of libqcore. */
#pragma once

#include "base/qc-error.h"
#include "base/qc-tensor.h"
#include "image/qc-dataset.h"
#include "image/qc-preprocessor.h"
