#pragma once

#include "../../cpu/cases.h"
#include "runtime/qc-backend.h"

extern const char *tested_name;
extern QcBackend *cpu, *tested;

guint count_cases(void);
QcExecutor *prepare(QcBackend *backend, QcPlan *plan, guint threads);
/* For floats that were summed in different orders. */
gboolean are_close(GBytes *expected, GBytes *actual);

void add_step_tests(void);
void test_frames(void);
void test_scans(void);
void test_model(gconstpointer path);
