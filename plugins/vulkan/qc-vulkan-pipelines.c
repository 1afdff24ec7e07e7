#include "qc-vulkan.h"

static const guint32 plain_code[] =
#include "kernels-plain.inc"
    ;
static const guint32 dot_code[] =
#include "kernels-dot.inc"
    ;

gboolean
qc_vulkan_load_shader(QcVulkanBackend *self, GError **error)
{
  VkDescriptorSetLayoutBinding bindings[QC_VULKAN_N_BINDINGS];
  VkShaderModuleCreateInfo shader = {.sType = VK_STRUCTURE_TYPE_SHADER_MODULE_CREATE_INFO,
                                     .codeSize =
                                         self->packed_dot ? sizeof dot_code : sizeof plain_code,
                                     .pCode = self->packed_dot ? dot_code : plain_code};
  VkDescriptorSetLayoutCreateInfo set = {.sType =
                                             VK_STRUCTURE_TYPE_DESCRIPTOR_SET_LAYOUT_CREATE_INFO,
                                         .bindingCount = QC_VULKAN_N_BINDINGS,
                                         .pBindings = bindings};
  VkPipelineLayoutCreateInfo layout = {.sType = VK_STRUCTURE_TYPE_PIPELINE_LAYOUT_CREATE_INFO,
                                       .setLayoutCount = 1,
                                       .pSetLayouts = &self->set_layout};

  for (int i = 0; i < QC_VULKAN_N_BINDINGS; i++)
    bindings[i] = (VkDescriptorSetLayoutBinding){i, qc_vulkan_binding_type(i), 1,
                                                 VK_SHADER_STAGE_COMPUTE_BIT, NULL};
  return QC_VULKAN_CREATE(self->shader, vkCreateShaderModule, self->device, &shader) &&
         QC_VULKAN_CREATE(self->set_layout, vkCreateDescriptorSetLayout, self->device, &set) &&
         QC_VULKAN_CREATE(self->pipeline_layout, vkCreatePipelineLayout, self->device, &layout);
}

void
qc_vulkan_unload_shader(QcVulkanBackend *self)
{
  for (int kernel = 0; kernel < QC_GPU_N_KERNELS; kernel++)
    vkDestroyPipeline(self->device, self->pipelines[kernel], NULL);
  vkDestroyPipelineLayout(self->device, self->pipeline_layout, NULL);
  vkDestroyDescriptorSetLayout(self->device, self->set_layout, NULL);
  vkDestroyShaderModule(self->device, self->shader, NULL);
}

VkPipeline
qc_vulkan_get_pipeline(QcVulkanBackend *self, int kernel, GError **error)
{
  g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&self->pipelines_lock);
  VkSpecializationMapEntry entry = {0, 0, sizeof kernel};
  VkSpecializationInfo specialization = {1, &entry, sizeof kernel, &kernel};
  VkComputePipelineCreateInfo info = {
      .sType = VK_STRUCTURE_TYPE_COMPUTE_PIPELINE_CREATE_INFO,
      .stage = {.sType = VK_STRUCTURE_TYPE_PIPELINE_SHADER_STAGE_CREATE_INFO,
                .stage = VK_SHADER_STAGE_COMPUTE_BIT,
                .module = self->shader,
                .pName = "main",
                .pSpecializationInfo = &specialization},
      .layout = self->pipeline_layout};

  if (!self->pipelines[kernel] &&
      !QC_VULKAN_CREATE(self->pipelines[kernel], vkCreateComputePipelines, self->device,
                        VK_NULL_HANDLE, 1, &info))
    return VK_NULL_HANDLE;
  return self->pipelines[kernel];
}
