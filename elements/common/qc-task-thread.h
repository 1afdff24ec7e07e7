/* A thread for a pad's task, started ahead of time. A GstTask that finds no thread only logs a
 * warning, and then neither runs nor can be stopped. */
#pragma once

#include <gst/gst.h>

GstTaskPool *qc_task_thread_new(GError **error);

/* If `message`, which the element is about to post, announces a new task, has it run on `thread`.
 */
void qc_task_thread_adopt(GstTaskPool *thread, GstMessage *message);
