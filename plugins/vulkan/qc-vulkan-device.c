/* Chooses and opens a device. */
#include "base/qc-error.h"
#include "qc-vulkan.h"

#define MAX_DEVICES 32
#define MAX_FAMILIES 32

static const char *
explain(VkResult result)
{
  switch (result) {
  case VK_ERROR_OUT_OF_HOST_MEMORY:
    return "the host is out of memory";
  case VK_ERROR_OUT_OF_DEVICE_MEMORY:
    return "the device is out of memory";
  case VK_ERROR_DEVICE_LOST:
    return "the device was lost";
  case VK_ERROR_INCOMPATIBLE_DRIVER:
    return "no Vulkan driver is installed";
  case VK_ERROR_INITIALIZATION_FAILED:
    return "no driver found a device that it can use";
  default:
    return "the driver failed";
  }
}

gboolean
qc_vulkan_check(VkResult result, const char *function, GError **error)
{
  gboolean memory =
      result == VK_ERROR_OUT_OF_HOST_MEMORY || result == VK_ERROR_OUT_OF_DEVICE_MEMORY;

  if (result >= VK_SUCCESS)
    return TRUE;
  return qc_fail(error, memory ? QC_ERROR_LIMIT : QC_ERROR_FAILED, "vulkan: %s (%s gave %d)",
                 explain(result), function, result);
}

/* Of the families that compute, the one with the most queues. Returns their number. */
static guint
find_queues(VkPhysicalDevice device, guint *family)
{
  VkQueueFamilyProperties families[MAX_FAMILIES];
  guint count = MAX_FAMILIES, most = 0;

  vkGetPhysicalDeviceQueueFamilyProperties(device, &count, families);
  for (guint i = 0; i < count; i++) {
    guint usable = MIN(families[i].queueCount, QC_VULKAN_MAX_QUEUES);
    if (families[i].queueFlags & VK_QUEUE_COMPUTE_BIT && usable > most) {
      most = usable;
      *family = i;
    }
  }
  return most;
}

/* Fills in one of the structures that extend VkPhysicalDeviceProperties2. */
static void
get_properties(VkPhysicalDevice device, gpointer extension)
{
  VkPhysicalDeviceProperties2 all = {.sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_PROPERTIES_2,
                                     .pNext = extension};

  vkGetPhysicalDeviceProperties2(device, &all);
}

/* Higher is better; 0 cannot run the kernels. */
static int
rate(VkPhysicalDevice device)
{
  VkPhysicalDeviceVulkan12Features newer = {
      .sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_2_FEATURES};
  VkPhysicalDeviceFeatures2 features = {.sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_FEATURES_2,
                                        .pNext = &newer};
  VkPhysicalDeviceFloatControlsProperties floats = {
      .sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_FLOAT_CONTROLS_PROPERTIES};
  VkPhysicalDeviceProperties properties;
  guint family;

  vkGetPhysicalDeviceProperties(device, &properties);
  if (properties.apiVersion < VK_API_VERSION_1_2 || !find_queues(device, &family) ||
      properties.limits.maxComputeWorkGroupInvocations < QC_GPU_BLOCK ||
      properties.limits.maxComputeWorkGroupSize[0] < QC_GPU_BLOCK)
    return 0;
  vkGetPhysicalDeviceFeatures2(device, &features);
  get_properties(device, &floats);
  if (!newer.storageBuffer8BitAccess || !floats.shaderRoundingModeRTEFloat32 ||
      !floats.shaderSignedZeroInfNanPreserveFloat32)
    return 0;
  if (properties.deviceType == VK_PHYSICAL_DEVICE_TYPE_CPU)
    return 1;
  return properties.deviceType == VK_PHYSICAL_DEVICE_TYPE_DISCRETE_GPU ? 3 : 2;
}

static gboolean
choose_device(QcVulkanBackend *self, GError **error)
{
  VkPhysicalDevice devices[MAX_DEVICES];
  VkPhysicalDeviceMaintenance3Properties limits = {
      .sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_MAINTENANCE_3_PROPERTIES};
  guint count = MAX_DEVICES;
  int number = self->parent.device_number, best = 0;

  if (!QC_VULKAN_TRY(vkEnumeratePhysicalDevices, self->instance, &count, devices))
    return FALSE;
  if (number >= (int)count)
    return qc_fail(error, QC_ERROR_INVALID_OPTION,
                   "vulkan: there is no device %d among the %u, which are counted from 0", number,
                   count);
  if (number >= 0) {
    devices[0] = devices[number];
    count = 1;
  }
  for (guint i = 0; i < count; i++) {
    int rating = rate(devices[i]);
    self->physical = rating > best ? devices[i] : self->physical;
    best = MAX(best, rating);
  }
  if (best == 0)
    return qc_fail(error, QC_ERROR_UNSUPPORTED,
                   "vulkan: none of the %u devices has Vulkan 1.2, 8-bit storage, IEEE rounding "
                   "and work groups of %d",
                   count, QC_GPU_BLOCK);
  vkGetPhysicalDeviceProperties(self->physical, &self->properties);
  get_properties(self->physical, &limits);
  self->max_buffer_size =
      MIN(self->properties.limits.maxStorageBufferRange, limits.maxMemoryAllocationSize);
  self->n_queues = find_queues(self->physical, &self->family);
  return TRUE;
}

/* A device that has the extension accepts the instruction, but may only emulate it. */
static gboolean
find_packed_dot(QcVulkanBackend *self, GError **error)
{
  VkPhysicalDeviceShaderIntegerDotProductProperties dot = {
      .sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SHADER_INTEGER_DOT_PRODUCT_PROPERTIES};
  guint count;

  if (!QC_VULKAN_TRY(vkEnumerateDeviceExtensionProperties, self->physical, NULL, &count, NULL))
    return FALSE;
  g_autofree VkExtensionProperties *all = g_new(VkExtensionProperties, count);
  if (!QC_VULKAN_TRY(vkEnumerateDeviceExtensionProperties, self->physical, NULL, &count, all))
    return FALSE;
  for (guint i = 0; i < count; i++)
    self->packed_dot |=
        g_str_equal(all[i].extensionName, VK_KHR_SHADER_INTEGER_DOT_PRODUCT_EXTENSION_NAME);
  if (self->packed_dot)
    get_properties(self->physical, &dot);
  self->fast_dot = dot.integerDotProduct4x8BitPackedSignedAccelerated;
  return TRUE;
}

static gboolean
create_device(QcVulkanBackend *self, GError **error)
{
  const float priorities[QC_VULKAN_MAX_QUEUES] = {0.5F, 0.5F};
  const char *extension = VK_KHR_SHADER_INTEGER_DOT_PRODUCT_EXTENSION_NAME;
  VkPhysicalDeviceShaderIntegerDotProductFeatures dot = {
      .sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SHADER_INTEGER_DOT_PRODUCT_FEATURES,
      .shaderIntegerDotProduct = VK_TRUE};
  VkPhysicalDeviceVulkan12Features features = {
      .sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_2_FEATURES,
      .pNext = self->packed_dot ? &dot : NULL,
      .storageBuffer8BitAccess = VK_TRUE};
  VkDeviceQueueCreateInfo queues = {.sType = VK_STRUCTURE_TYPE_DEVICE_QUEUE_CREATE_INFO,
                                    .queueFamilyIndex = self->family,
                                    .queueCount = self->n_queues,
                                    .pQueuePriorities = priorities};
  VkDeviceCreateInfo info = {.sType = VK_STRUCTURE_TYPE_DEVICE_CREATE_INFO,
                             .pNext = &features,
                             .queueCreateInfoCount = 1,
                             .pQueueCreateInfos = &queues,
                             .enabledExtensionCount = self->packed_dot ? 1 : 0,
                             .ppEnabledExtensionNames = &extension};

  if (!QC_VULKAN_CREATE(self->device, vkCreateDevice, self->physical, &info))
    return FALSE;
  for (guint i = 0; i < self->n_queues; i++)
    vkGetDeviceQueue(self->device, self->family, i, &self->queues[i].handle);
  return TRUE;
}

gboolean
qc_vulkan_open_device(QcVulkanBackend *self, GError **error)
{
  VkApplicationInfo application = {.sType = VK_STRUCTURE_TYPE_APPLICATION_INFO,
                                   .pEngineName = "qcore",
                                   .apiVersion = VK_API_VERSION_1_2};
  VkInstanceCreateInfo info = {.sType = VK_STRUCTURE_TYPE_INSTANCE_CREATE_INFO,
                               .pApplicationInfo = &application};
  gboolean plain;

  return qc_gpu_backend_read_environment(&self->parent, "QCORE_VULKAN", "plain", &plain, error) &&
         QC_VULKAN_CREATE(self->instance, vkCreateInstance, &info) && choose_device(self, error) &&
         (plain || find_packed_dot(self, error)) && create_device(self, error);
}
