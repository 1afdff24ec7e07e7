/* The command as a process: signals, and a system that refuses threads or memory. */
#pragma once

#include <glib.h>

#define QC_EXIT_MISUSE 2
#define QC_EXIT_SIGNAL 128 /* plus the signal's number */

/* Call first. From here on, a signal ends the process at once. */
void qc_process_init(void);

/* From here on, a signal leaves the process a second to stop its pipeline and clean up. */
void qc_process_defer_signals(void);

/* The signal that asks the process to stop, or 0. */
int qc_process_get_signal(void);

/* Lets the process go on as if that signal had not come. */
void qc_process_dismiss_signal(void);
