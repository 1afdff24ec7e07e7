#pragma once

#include "runtime/qc-backend.h"

#define QC_TYPE_CPU_BACKEND (qc_cpu_backend_get_type())
G_DECLARE_FINAL_TYPE(QcCpuBackend, qc_cpu_backend, QC, CPU_BACKEND, QcBackend)
