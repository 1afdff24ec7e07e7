#define _GNU_SOURCE
#include "base/qc-python.h"

#include <dlfcn.h>

/* From Python's stable ABI. They are looked up, so that the library does not depend on Python. */
typedef struct {
  int (*lock)(void);
  void (*unlock)(int state);
  gpointer (*get_sys_attribute)(const char *name);
  gpointer (*repr)(gpointer object);
  const char *(*as_utf8)(gpointer string, gssize *size);
  void (*unref)(gpointer object);
} Python;

static gboolean
find_python(gpointer instance, Python *python)
{
  if (!g_type_get_qdata(G_OBJECT_TYPE(instance), g_quark_from_static_string("PyGObject::class")))
    return FALSE;
  *python = (Python){
      .lock = dlsym(RTLD_DEFAULT, "PyGILState_Ensure"),
      .unlock = dlsym(RTLD_DEFAULT, "PyGILState_Release"),
      .get_sys_attribute = dlsym(RTLD_DEFAULT, "PySys_GetObject"),
      .repr = dlsym(RTLD_DEFAULT, "PyObject_Repr"),
      .as_utf8 = dlsym(RTLD_DEFAULT, "PyUnicode_AsUTF8AndSize"),
      .unref = dlsym(RTLD_DEFAULT, "Py_DecRef"),
  };
  return python->lock && python->as_utf8;
}

gconstpointer
qc_python_begin_call(gpointer instance)
{
  Python python;

  if (!find_python(instance, &python))
    return NULL;
  int state = python.lock();
  gconstpointer exception = python.get_sys_attribute("last_value");
  python.unlock(state);
  return exception;
}

gboolean
qc_python_end_call(gpointer instance, gconstpointer before, GError **error)
{
  Python python;

  if (!find_python(instance, &python))
    return TRUE;
  int state = python.lock();
  gpointer exception = python.get_sys_attribute("last_value");
  gboolean raised = exception && exception != before;
  if (raised) {
    gpointer string = python.repr(exception);
    const char *text = string ? python.as_utf8(string, NULL) : NULL;
    g_set_error(error, QC_ERROR, QC_ERROR_FAILED, "it raised %s", text ? text : "an exception");
    python.unref(string);
  }
  python.unlock(state);
  return !raised;
}
