/* The public interface of libqcore-gst: what travels between qcore's elements. */
#pragma once

#include "qc-gst-meta.h"
#include "qc-gst-params.h"
#include "qc-gst-query.h"
#include "qc-gst-tensors.h"
#include "qc-gst-text.h"
