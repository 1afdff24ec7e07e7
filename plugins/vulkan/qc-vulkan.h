#pragma once

#include "qc-gpu-backend.h"

#include <vulkan/vulkan.h>

/* Workspaces take turns among them, so that one's transfers overlap another's kernels. */
#define QC_VULKAN_MAX_QUEUES 2

typedef struct {
  VkQueue handle;
  GMutex lock;
} QcVulkanQueue;

#define QC_TYPE_VULKAN_BACKEND (qc_vulkan_backend_get_type())
G_DECLARE_FINAL_TYPE(QcVulkanBackend, qc_vulkan_backend, QC, VULKAN_BACKEND, QcBackend)

struct _QcVulkanBackend {
  QcGpuBackend parent;
  VkInstance instance;
  VkPhysicalDevice physical;
  VkPhysicalDeviceProperties properties;
  gboolean packed_dot, fast_dot;
  guint64 max_buffer_size;
  VkDevice device;
  guint family, n_queues;
  QcVulkanQueue queues[QC_VULKAN_MAX_QUEUES];
  guint workspaces_made;

  VkDescriptorSetLayout set_layout;
  VkPipelineLayout pipeline_layout;
  GMutex pipelines_lock;
  VkPipeline pipelines[QC_GPU_N_KERNELS][QC_GPU_N_ENDINGS];
};

enum {
  QC_VULKAN_PARAMETERS,
  QC_VULKAN_MEMORY,
  QC_VULKAN_CONSTANTS,
  QC_VULKAN_N_BINDINGS,
};

static inline VkDescriptorType
qc_vulkan_binding_type(int binding)
{
  return binding == QC_VULKAN_PARAMETERS ? VK_DESCRIPTOR_TYPE_UNIFORM_BUFFER_DYNAMIC
                                         : VK_DESCRIPTOR_TYPE_STORAGE_BUFFER;
}

gboolean qc_vulkan_check(VkResult result, const char *function, GError **error);
/* Calls a Vulkan function. If that fails, it sets the `error` in scope and is FALSE. */
#define QC_VULKAN_TRY(function, ...) qc_vulkan_check(function(__VA_ARGS__), #function, error)
/* Likewise for one that makes `handle`, which Vulkan leaves undefined when it fails. */
#define QC_VULKAN_CREATE(handle, function, ...) \
  (QC_VULKAN_TRY(function, __VA_ARGS__, NULL, &(handle)) || ((handle) = VK_NULL_HANDLE, FALSE))

gboolean qc_vulkan_open_device(QcVulkanBackend *self, GError **error);

gboolean qc_vulkan_create_layouts(QcVulkanBackend *self, GError **error);
void qc_vulkan_destroy_pipelines(QcVulkanBackend *self);
/* Compiles it when it is first asked for. */
VkPipeline qc_vulkan_get_pipeline(QcVulkanBackend *self, const QcGpuLaunch *launch, GError **error);

extern const QcGpuDevice qc_vulkan_device;
