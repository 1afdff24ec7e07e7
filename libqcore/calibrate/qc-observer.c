#include "calibrate/qc-observer.h"

#include "base/qc-error.h"
#include "base/qc-registry.h"

/**
 * QcObserver:
 *
 * A calibration method: a pure function from a tensor's distribution to a range. Derive from it
 * and call qc_registry_add() to add one.
 */
G_DEFINE_TYPE(QcObserver, qc_observer, G_TYPE_OBJECT)

static void
choose_extremes(QcObserver *self, QcDistribution *distribution, guint steps, gboolean symmetric,
                float *min, float *max)
{
  qc_distribution_get_range(distribution, min, max);
}

static gboolean
refuse_argument(QcObserver *self, const char *argument, GError **error)
{
  return qc_fail(error, QC_ERROR_INVALID_OPTION, "nothing may follow its name");
}

static void
qc_observer_class_init(QcObserverClass *klass)
{
  klass->choose_range = choose_extremes;
  klass->set_argument = refuse_argument;
}

static void
qc_observer_init(QcObserver *self)
{
}

/**
 * qc_observer_find:
 * @method: a registered name, with an optional argument, as in "percentile:99.9"
 * @error: return location for an error
 *
 * Returns: (transfer full): a new observer
 */
QcObserver *
qc_observer_find(const char *method, GError **error)
{
  g_return_val_if_fail(method != NULL, NULL);

  const char *colon = strchr(method, ':');
  g_autofree char *name = colon ? g_strndup(method, colon - method) : g_strdup(method);
  g_autoptr(QcObserver) self = (QcObserver *)qc_registry_create(QC_TYPE_OBSERVER, name, error);
  if (self && colon && !qc_observer_set_argument(self, colon + 1, error)) {
    g_prefix_error(error, "method '%s': ", method);
    return NULL;
  }
  return g_steal_pointer(&self);
}

/**
 * qc_observer_choose_range: (virtual choose_range)
 * @self: an observer
 * @distribution: what calibration saw
 * @steps: how many steps the range will be cut into, such as 255
 * @symmetric: whether it will be made symmetric about 0
 * @min: (out): the lower end
 * @max: (out): the upper end
 *
 * Chooses a range. The quantizer widens it to hold 0.
 */
void
qc_observer_choose_range(QcObserver *self, QcDistribution *distribution, guint steps,
                         gboolean symmetric, float *min, float *max)
{
  *min = *max = 0;
  QC_OBSERVER_GET_CLASS(self)->choose_range(self, distribution, steps, symmetric, min, max);
}

/**
 * qc_observer_set_argument: (virtual set_argument)
 * @self: an observer
 * @argument: what follows the colon
 * @error: return location for an error
 *
 * Returns: whether the argument is valid
 */
gboolean
qc_observer_set_argument(QcObserver *self, const char *argument, GError **error)
{
  return QC_OBSERVER_GET_CLASS(self)->set_argument(self, argument, error);
}
