/* Buffers, and command buffers that are recorded once. */
#include "base/qc-error.h"
#include "qc-vulkan.h"

#include <string.h>

/* What every device allows along an axis of the grid. */
#define MAX_BLOCKS_ACROSS 65535
/* Kernel drivers reset a GPU when one submission runs for too long: 2 s for amdgpu. */
#define MAX_SUBMISSION_MACS G_GINT64_CONSTANT(10000000000)

typedef struct {
  VkBuffer handle;
  VkDeviceMemory memory;
  gboolean cached;
} Buffer;

typedef struct {
  VkCommandBuffer buffer;
  GArray *commands; /* QcGpuCommand, for the transfers among them */
} Recording;

typedef struct {
  QcGpuWorkspace parent;
  QcVulkanBackend *backend;
  QcVulkanQueue *queue;
  Buffer local, mirror;
  /* Where the host cannot cache the mapped buffer, its steps work on a mirror in ordinary memory,
   * and only transfers touch this. Otherwise it is NULL. */
  guint8 *uncached;
  GPtrArray *recordings;
  VkCommandPool commands;
  VkFence done;
  gboolean pending;
  VkDescriptorPool descriptors;
  VkDescriptorSet set;
} Workspace;

/* The first type that has `needed` and `wanted`, or else just `needed`; Vulkan promises one. */
static guint
find_memory_type(const QcVulkanBackend *backend, guint allowed, VkMemoryPropertyFlags needed,
                 VkMemoryPropertyFlags wanted)
{
  VkPhysicalDeviceMemoryProperties all;

  vkGetPhysicalDeviceMemoryProperties(backend->physical, &all);
  for (guint type = 0; type < all.memoryTypeCount; type++) {
    VkMemoryPropertyFlags flags = all.memoryTypes[type].propertyFlags;
    if ((allowed & (1U << type)) && (flags & (needed | wanted)) == (needed | wanted))
      return type;
  }
  return wanted ? find_memory_type(backend, allowed, needed, 0) : 0;
}

static gboolean
create_buffer(const QcVulkanBackend *backend, gsize size, gboolean on_host, Buffer *buffer,
              GError **error)
{
  VkBufferCreateInfo info = {
      .sType = VK_STRUCTURE_TYPE_BUFFER_CREATE_INFO,
      .size = size,
      .usage =
          VK_BUFFER_USAGE_TRANSFER_SRC_BIT | VK_BUFFER_USAGE_TRANSFER_DST_BIT |
          (on_host ? 0 : VK_BUFFER_USAGE_STORAGE_BUFFER_BIT | VK_BUFFER_USAGE_UNIFORM_BUFFER_BIT)};
  VkMemoryRequirements needs;

  if (!QC_VULKAN_CREATE(buffer->handle, vkCreateBuffer, backend->device, &info))
    return FALSE;
  vkGetBufferMemoryRequirements(backend->device, buffer->handle, &needs);

  VkMemoryAllocateInfo memory = {
      .sType = VK_STRUCTURE_TYPE_MEMORY_ALLOCATE_INFO,
      .allocationSize = needs.size,
      .memoryTypeIndex = find_memory_type(
          backend, needs.memoryTypeBits,
          on_host ? VK_MEMORY_PROPERTY_HOST_VISIBLE_BIT | VK_MEMORY_PROPERTY_HOST_COHERENT_BIT : 0,
          on_host ? VK_MEMORY_PROPERTY_HOST_CACHED_BIT : VK_MEMORY_PROPERTY_DEVICE_LOCAL_BIT)};
  VkPhysicalDeviceMemoryProperties all;
  vkGetPhysicalDeviceMemoryProperties(backend->physical, &all);
  buffer->cached =
      all.memoryTypes[memory.memoryTypeIndex].propertyFlags & VK_MEMORY_PROPERTY_HOST_CACHED_BIT;
  if (needs.size > all.memoryHeaps[all.memoryTypes[memory.memoryTypeIndex].heapIndex].size)
    return qc_fail(error, QC_ERROR_LIMIT, "vulkan: a buffer needs %zu bytes, more than %s has",
                   size, backend->properties.deviceName);
  return QC_VULKAN_CREATE(buffer->memory, vkAllocateMemory, backend->device, &memory) &&
         QC_VULKAN_TRY(vkBindBufferMemory, backend->device, buffer->handle, buffer->memory, 0);
}

static void
destroy_buffer(VkDevice device, Buffer *buffer)
{
  vkDestroyBuffer(device, buffer->handle, NULL);
  vkFreeMemory(device, buffer->memory, NULL);
  *buffer = (Buffer){0};
}

static gboolean
bind_buffers(Workspace *self, const Workspace *constants, GError **error)
{
  VkDevice device = self->backend->device;
  VkDescriptorPoolSize sizes[] = {{qc_vulkan_binding_type(QC_VULKAN_PARAMETERS), 1},
                                  {qc_vulkan_binding_type(QC_VULKAN_MEMORY), 2}};
  VkDescriptorPoolCreateInfo pool = {.sType = VK_STRUCTURE_TYPE_DESCRIPTOR_POOL_CREATE_INFO,
                                     .maxSets = 1,
                                     .poolSizeCount = G_N_ELEMENTS(sizes),
                                     .pPoolSizes = sizes};
  VkDescriptorBufferInfo buffers[] = {
      [QC_VULKAN_PARAMETERS] = {constants->local.handle, 0, (sizeof(QcGpuParameters) + 15) & ~15},
      [QC_VULKAN_MEMORY] = {self->local.handle, 0, VK_WHOLE_SIZE},
      [QC_VULKAN_CONSTANTS] = {constants->local.handle, 0, VK_WHOLE_SIZE}};

  if (!QC_VULKAN_CREATE(self->descriptors, vkCreateDescriptorPool, device, &pool))
    return FALSE;
  VkDescriptorSetAllocateInfo set = {.sType = VK_STRUCTURE_TYPE_DESCRIPTOR_SET_ALLOCATE_INFO,
                                     .descriptorPool = self->descriptors,
                                     .descriptorSetCount = 1,
                                     .pSetLayouts = &self->backend->set_layout};
  if (!QC_VULKAN_TRY(vkAllocateDescriptorSets, device, &set, &self->set))
    return FALSE;
  for (int i = 0; i < QC_VULKAN_N_BINDINGS; i++) {
    VkWriteDescriptorSet write = {.sType = VK_STRUCTURE_TYPE_WRITE_DESCRIPTOR_SET,
                                  .dstSet = self->set,
                                  .dstBinding = i,
                                  .descriptorCount = 1,
                                  .descriptorType = qc_vulkan_binding_type(i),
                                  .pBufferInfo = &buffers[i]};
    vkUpdateDescriptorSets(device, 1, &write, 0, NULL);
  }
  return TRUE;
}

static void
drop_mirror(QcGpuWorkspace *workspace)
{
  Workspace *self = (Workspace *)workspace;

  destroy_buffer(self->backend->device, &self->mirror);
  if (self->uncached)
    g_free(workspace->mirror);
  workspace->mirror = NULL;
}

static void
free_workspace(QcGpuWorkspace *workspace)
{
  Workspace *self = (Workspace *)workspace;
  VkDevice device = self->backend->device;

  if (self->pending) {
    /* A wait has failed already, and that was reported. */
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&self->queue->lock);
    (void)vkQueueWaitIdle(self->queue->handle);
  }
  vkDestroyCommandPool(device, self->commands, NULL);
  vkDestroyDescriptorPool(device, self->descriptors, NULL);
  vkDestroyFence(device, self->done, NULL);
  drop_mirror(workspace);
  destroy_buffer(device, &self->local);
  g_ptr_array_unref(self->recordings);
  g_free(self);
}

static void
free_recording(gpointer data)
{
  g_array_unref(((Recording *)data)->commands);
  g_free(data);
}

static gboolean
map_mirror(Workspace *self, gsize size, GError **error)
{
  if (!QC_VULKAN_TRY(vkMapMemory, self->backend->device, self->mirror.memory, 0, VK_WHOLE_SIZE, 0,
                     (void **)&self->parent.mirror))
    return FALSE;
  if (self->mirror.cached)
    return TRUE;
  self->uncached = self->parent.mirror;
  self->parent.mirror = g_try_malloc(size);
  return self->parent.mirror ||
         qc_fail(error, QC_ERROR_LIMIT, "vulkan: the host has no room for %zu bytes", size);
}

static gboolean
set_up(Workspace *self, gsize size, gsize mirror_size, GError **error)
{
  const QcVulkanBackend *backend = self->backend;
  VkCommandPoolCreateInfo pool = {.sType = VK_STRUCTURE_TYPE_COMMAND_POOL_CREATE_INFO,
                                  .queueFamilyIndex = backend->family};
  VkFenceCreateInfo fence = {.sType = VK_STRUCTURE_TYPE_FENCE_CREATE_INFO};

  if (size > backend->max_buffer_size)
    return qc_fail(error, QC_ERROR_LIMIT,
                   "vulkan: a buffer needs %zu bytes, but %s allows %" G_GUINT64_FORMAT, size,
                   backend->properties.deviceName, backend->max_buffer_size);
  return create_buffer(backend, size, FALSE, &self->local, error) &&
         create_buffer(backend, mirror_size, TRUE, &self->mirror, error) &&
         map_mirror(self, mirror_size, error) &&
         QC_VULKAN_CREATE(self->commands, vkCreateCommandPool, backend->device, &pool) &&
         QC_VULKAN_CREATE(self->done, vkCreateFence, backend->device, &fence);
}

static QcGpuWorkspace *
new_workspace(QcBackend *parent, gsize size, gsize mirror_size, const QcGpuWorkspace *constants,
              GError **error)
{
  QcVulkanBackend *backend = QC_VULKAN_BACKEND(parent);
  Workspace *self = g_new0(Workspace, 1);
  guint turn = g_atomic_int_add(&backend->workspaces_made, constants ? 1 : 0);

  self->backend = backend;
  self->recordings = g_ptr_array_new_with_free_func(free_recording);
  self->queue = &backend->queues[turn % backend->n_queues];
  if (set_up(self, size, mirror_size, error) &&
      (!constants || bind_buffers(self, (const Workspace *)constants, error)))
    return &self->parent;
  free_workspace(&self->parent);
  return NULL;
}

static VkPipelineStageFlags
stage_of(const QcGpuCommand *command)
{
  return command->launch ? VK_PIPELINE_STAGE_COMPUTE_SHADER_BIT : VK_PIPELINE_STAGE_TRANSFER_BIT;
}

/* Everything after it waits for `command`. */
static void
add_barrier(VkCommandBuffer buffer, const QcGpuCommand *command)
{
  VkMemoryBarrier barrier = {
      .sType = VK_STRUCTURE_TYPE_MEMORY_BARRIER,
      .srcAccessMask = command->launch ? VK_ACCESS_SHADER_WRITE_BIT : VK_ACCESS_TRANSFER_WRITE_BIT,
      .dstAccessMask = VK_ACCESS_SHADER_READ_BIT | VK_ACCESS_SHADER_WRITE_BIT |
                       VK_ACCESS_TRANSFER_READ_BIT | VK_ACCESS_TRANSFER_WRITE_BIT};
  VkPipelineStageFlags next = VK_PIPELINE_STAGE_COMPUTE_SHADER_BIT | VK_PIPELINE_STAGE_TRANSFER_BIT;

  if (command->action == QC_GPU_DOWNLOAD) {
    barrier.dstAccessMask |= VK_ACCESS_HOST_READ_BIT;
    next |= VK_PIPELINE_STAGE_HOST_BIT;
  }
  vkCmdPipelineBarrier(buffer, stage_of(command), next, 0, 1, &barrier, 0, NULL, 0, NULL);
}

static gboolean
add_launch(const Workspace *self, VkCommandBuffer buffer, const QcGpuLaunch *launch, GError **error)
{
  VkPipeline pipeline = qc_vulkan_get_pipeline(self->backend, launch, error);
  guint offset = launch->parameters_address, n_blocks = launch->parameters.n_blocks;
  guint down = qc_gpu_divide_up(n_blocks, MAX_BLOCKS_ACROSS);

  if (!pipeline)
    return FALSE;
  vkCmdBindPipeline(buffer, VK_PIPELINE_BIND_POINT_COMPUTE, pipeline);
  vkCmdBindDescriptorSets(buffer, VK_PIPELINE_BIND_POINT_COMPUTE, self->backend->pipeline_layout, 0,
                          1, &self->set, 1, &offset);
  vkCmdDispatch(buffer, qc_gpu_divide_up(n_blocks, down), down, 1);
  return TRUE;
}

static gpointer
record(QcGpuWorkspace *workspace, const GArray *commands, GError **error)
{
  const Workspace *self = (Workspace *)workspace;
  VkCommandBufferAllocateInfo info = {.sType = VK_STRUCTURE_TYPE_COMMAND_BUFFER_ALLOCATE_INFO,
                                      .commandPool = self->commands,
                                      .commandBufferCount = 1};
  VkCommandBufferBeginInfo begin = {.sType = VK_STRUCTURE_TYPE_COMMAND_BUFFER_BEGIN_INFO};
  VkCommandBuffer buffer;

  if (!QC_VULKAN_TRY(vkAllocateCommandBuffers, self->backend->device, &info, &buffer) ||
      !QC_VULKAN_TRY(vkBeginCommandBuffer, buffer, &begin))
    return NULL;
  for (guint i = 0; i < commands->len; i++) {
    const QcGpuCommand *command = &g_array_index(commands, QcGpuCommand, i);
    VkBufferCopy up = {command->mirror_address, command->address, command->size};
    VkBufferCopy down = {command->address, command->mirror_address, command->size};
    if (command->action == QC_GPU_UPLOAD)
      vkCmdCopyBuffer(buffer, self->mirror.handle, self->local.handle, 1, &up);
    else if (command->action == QC_GPU_DOWNLOAD)
      vkCmdCopyBuffer(buffer, self->local.handle, self->mirror.handle, 1, &down);
    else if (!add_launch(self, buffer, command->launch, error))
      return NULL;
    add_barrier(buffer, command);
  }
  if (!QC_VULKAN_TRY(vkEndCommandBuffer, buffer))
    return NULL;

  Recording *recording = g_new(Recording, 1);
  *recording = (Recording){buffer, g_array_copy((GArray *)commands)};
  g_ptr_array_add(self->recordings, recording);
  return recording;
}

static void
copy_uncached(const Workspace *self, const Recording *recording, QcGpuAction action)
{
  guint8 *from = action == QC_GPU_UPLOAD ? self->parent.mirror : self->uncached;
  guint8 *to = action == QC_GPU_UPLOAD ? self->uncached : self->parent.mirror;

  for (guint i = 0; self->uncached && i < recording->commands->len; i++) {
    const QcGpuCommand *command = &g_array_index(recording->commands, QcGpuCommand, i);
    if (command->action == action)
      memcpy(to + command->mirror_address, from + command->mirror_address, command->size);
  }
}

static gboolean
finish(Workspace *self, GError **error)
{
  VkDevice device = self->backend->device;

  self->pending = !QC_VULKAN_TRY(vkWaitForFences, device, 1, &self->done, VK_TRUE, G_MAXUINT64) ||
                  !QC_VULKAN_TRY(vkResetFences, device, 1, &self->done);
  return !self->pending;
}

static gboolean
replay(QcGpuWorkspace *workspace, gpointer recording, GError **error)
{
  Workspace *self = (Workspace *)workspace;
  VkCommandBuffer buffer = ((const Recording *)recording)->buffer;
  VkSubmitInfo submit = {
      .sType = VK_STRUCTURE_TYPE_SUBMIT_INFO, .commandBufferCount = 1, .pCommandBuffers = &buffer};

  if (self->pending && !finish(self, error))
    return FALSE;
  copy_uncached(self, recording, QC_GPU_UPLOAD);
  g_mutex_lock(&self->queue->lock);
  gboolean submitted = QC_VULKAN_TRY(vkQueueSubmit, self->queue->handle, 1, &submit, self->done);
  g_mutex_unlock(&self->queue->lock);
  if (!submitted || !finish(self, error))
    return FALSE;
  copy_uncached(self, recording, QC_GPU_DOWNLOAD);
  return TRUE;
}

const QcGpuDevice qc_vulkan_device = {
    .new_workspace = new_workspace,
    .record = record,
    .replay = replay,
    .drop_mirror = drop_mirror,
    .free_workspace = free_workspace,
    .max_segment_macs = MAX_SUBMISSION_MACS,
};
