/* Preloaded ahead of the Vulkan loader, so that calls fail as faults.h says. */
#define _GNU_SOURCE
#include "faults.h"

#include <dlfcn.h>
#include <vulkan/vulkan.h>

/* The module's loader is not in the global scope, where RTLD_NEXT would look. */
#define REAL(function) ((PFN_##function)dlsym(dlopen("libvulkan.so.1", RTLD_LAZY), #function))
#define FAIL_OR_CALL(function, failure, ...) \
  (must_fail(#function) ? (failure) : REAL(function)(__VA_ARGS__))

/* As on devices that have no memory that the host can cache. */
void
vkGetPhysicalDeviceMemoryProperties(VkPhysicalDevice device, VkPhysicalDeviceMemoryProperties *all)
{
  REAL(vkGetPhysicalDeviceMemoryProperties)(device, all);
  for (uint32_t type = 0; type < all->memoryTypeCount; type++)
    if (must_fail("caching"))
      all->memoryTypes[type].propertyFlags &= ~VK_MEMORY_PROPERTY_HOST_CACHED_BIT;
}

VkResult
vkAllocateMemory(VkDevice device, const VkMemoryAllocateInfo *info,
                 const VkAllocationCallbacks *allocator, VkDeviceMemory *memory)
{
  return FAIL_OR_CALL(vkAllocateMemory, VK_ERROR_OUT_OF_DEVICE_MEMORY, device, info, allocator,
                      memory);
}

VkResult
vkCreateComputePipelines(VkDevice device, VkPipelineCache cache, uint32_t count,
                         const VkComputePipelineCreateInfo *infos,
                         const VkAllocationCallbacks *allocator, VkPipeline *pipelines)
{
  return FAIL_OR_CALL(vkCreateComputePipelines, VK_ERROR_OUT_OF_HOST_MEMORY, device, cache, count,
                      infos, allocator, pipelines);
}

VkResult
vkQueueSubmit(VkQueue queue, uint32_t count, const VkSubmitInfo *submits, VkFence fence)
{
  return FAIL_OR_CALL(vkQueueSubmit, VK_ERROR_DEVICE_LOST, queue, count, submits, fence);
}

VkResult
vkWaitForFences(VkDevice device, uint32_t count, const VkFence *fences, VkBool32 all,
                uint64_t timeout)
{
  return FAIL_OR_CALL(vkWaitForFences, VK_ERROR_DEVICE_LOST, device, count, fences, all, timeout);
}
