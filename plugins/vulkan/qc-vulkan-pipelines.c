#include "qc-vulkan.h"

#include "shaders.h"

gboolean
qc_vulkan_create_layouts(QcVulkanBackend *self, GError **error)
{
  VkDescriptorSetLayoutBinding bindings[QC_VULKAN_N_BINDINGS];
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
  return QC_VULKAN_CREATE(self->set_layout, vkCreateDescriptorSetLayout, self->device, &set) &&
         QC_VULKAN_CREATE(self->pipeline_layout, vkCreatePipelineLayout, self->device, &layout);
}

void
qc_vulkan_destroy_pipelines(QcVulkanBackend *self)
{
  for (int kernel = 0; kernel < QC_GPU_N_KERNELS; kernel++)
    for (int ending = 0; ending < QC_GPU_N_ENDINGS; ending++)
      vkDestroyPipeline(self->device, self->pipelines[kernel][ending], NULL);
  vkDestroyPipelineLayout(self->device, self->pipeline_layout, NULL);
  vkDestroyDescriptorSetLayout(self->device, self->set_layout, NULL);
}

static gboolean
create_pipeline(const QcVulkanBackend *self, int kernel, int ending, VkPipeline *pipeline,
                GError **error)
{
  gboolean dot = self->packed_dot && shaders[kernel][TRUE].code;
  VkShaderModuleCreateInfo shader = {.sType = VK_STRUCTURE_TYPE_SHADER_MODULE_CREATE_INFO,
                                     .codeSize = shaders[kernel][dot].size,
                                     .pCode = shaders[kernel][dot].code};
  VkSpecializationMapEntry entry = {0, 0, sizeof ending};
  VkSpecializationInfo specialization = {1, &entry, sizeof ending, &ending};
  VkComputePipelineCreateInfo info = {
      .sType = VK_STRUCTURE_TYPE_COMPUTE_PIPELINE_CREATE_INFO,
      .stage = {.sType = VK_STRUCTURE_TYPE_PIPELINE_SHADER_STAGE_CREATE_INFO,
                .stage = VK_SHADER_STAGE_COMPUTE_BIT,
                .pName = "main",
                .pSpecializationInfo = &specialization},
      .layout = self->pipeline_layout};
  gboolean done =
      QC_VULKAN_CREATE(info.stage.module, vkCreateShaderModule, self->device, &shader) &&
      QC_VULKAN_CREATE(*pipeline, vkCreateComputePipelines, self->device, VK_NULL_HANDLE, 1, &info);

  vkDestroyShaderModule(self->device, info.stage.module, NULL);
  return done;
}

VkPipeline
qc_vulkan_get_pipeline(QcVulkanBackend *self, const QcGpuLaunch *launch, GError **error)
{
  g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&self->pipelines_lock);
  VkPipeline *pipeline = &self->pipelines[launch->kernel][launch->ending];

  if (!*pipeline && !create_pipeline(self, launch->kernel, launch->ending, pipeline, error))
    return VK_NULL_HANDLE;
  return *pipeline;
}
