//! Compiles a shader with Mesa's driver for AMD cards, which can do that with no card.

use std::error::Error;

use ash::khr::pipeline_executable_properties as executables;
use ash::vk;
use naga::back::spv;
use naga::proc::{BoundsCheckPolicies, BoundsCheckPolicy};
use naga::valid::{Capabilities, ValidationFlags, Validator};

pub type Result<T> = std::result::Result<T, Box<dyn Error>>;

const NO_DRIVER: &str = "Mesa's driver for AMD cards is not installed (on Debian or Ubuntu: mesa-vulkan-drivers)";

/// The open driver. Its handles live until the process ends.
pub struct Driver {
    _entry: ash::Entry,
    device: ash::Device,
    executables: executables::Device,
    layout: vk::PipelineLayout,
    pub name: String,
}

pub struct Compiled {
    pub registers: u64,
    /// The vector and scalar registers that are spilled.
    pub spills: u64,
    pub assembly: String,
}

/// Translates a shader with the options that wgpu takes for this driver.
fn spirv(source: &str) -> Result<Vec<u32>> {
    let module = naga::front::wgsl::parse_str(source)?;
    let info = Validator::new(ValidationFlags::all(), Capabilities::FLOAT64).validate(&module)?;
    let options = spv::Options {
        lang_version: (1, 6),
        bounds_check_policies: BoundsCheckPolicies { index: BoundsCheckPolicy::Restrict, ..Default::default() },
        zero_initialize_workgroup_memory: spv::ZeroInitializeWorkgroupMemoryMode::None,
        force_loop_bounding: true,
        ..Default::default()
    };
    Ok(spv::write_vec(&module, &info, &options, None)?)
}

impl Driver {
    /// Opens the driver. `RADV_FORCE_FAMILY` must name the card.
    pub fn open() -> Result<Self> {
        // SAFETY: every pointer in these calls is to a local that outlives the call.
        unsafe {
            let entry = ash::Entry::load().map_err(|_| NO_DRIVER)?;
            let application = vk::ApplicationInfo::default().api_version(vk::API_VERSION_1_3);
            let instance =
                entry.create_instance(&vk::InstanceCreateInfo::default().application_info(&application), None)?;
            let named = |physical| {
                let mut driver = vk::PhysicalDeviceDriverProperties::default();
                let mut properties = vk::PhysicalDeviceProperties2::default().push_next(&mut driver);
                instance.get_physical_device_properties2(physical, &mut properties);
                let card = properties.properties.device_name_as_c_str().ok()?.to_string_lossy().into_owned();
                let name = format!("{card}, {}", driver.driver_info_as_c_str().ok()?.to_string_lossy());
                (driver.driver_id == vk::DriverId::MESA_RADV).then_some((physical, name))
            };
            let (physical, name) =
                instance.enumerate_physical_devices()?.into_iter().find_map(named).ok_or(NO_DRIVER)?;

            let queues = [vk::DeviceQueueCreateInfo::default().queue_priorities(&[1.0])];
            let extensions = [executables::NAME.as_ptr(), ash::ext::robustness2::NAME.as_ptr()];
            let features = vk::PhysicalDeviceFeatures::default().shader_float64(true).robust_buffer_access(true);
            let mut robustness = vk::PhysicalDeviceRobustness2FeaturesEXT::default().robust_buffer_access2(true);
            let mut statistics =
                vk::PhysicalDevicePipelineExecutablePropertiesFeaturesKHR::default().pipeline_executable_info(true);
            let wanted = vk::DeviceCreateInfo::default()
                .queue_create_infos(&queues)
                .enabled_extension_names(&extensions)
                .enabled_features(&features)
                .push_next(&mut robustness)
                .push_next(&mut statistics);
            let device = instance.create_device(physical, &wanted, None)?;

            let binding = |binding: u32| {
                let kind = match binding {
                    0 | 1 => vk::DescriptorType::UNIFORM_BUFFER_DYNAMIC,
                    _ => vk::DescriptorType::STORAGE_BUFFER,
                };
                let entry = vk::DescriptorSetLayoutBinding::default().binding(binding).descriptor_count(1);
                entry.descriptor_type(kind).stage_flags(vk::ShaderStageFlags::COMPUTE)
            };
            let bindings: Vec<_> = (0..7).map(binding).collect();
            let sets = [device.create_descriptor_set_layout(
                &vk::DescriptorSetLayoutCreateInfo::default().bindings(&bindings),
                None,
            )?];
            let layout =
                device.create_pipeline_layout(&vk::PipelineLayoutCreateInfo::default().set_layouts(&sets), None)?;
            Ok(Self { executables: executables::Device::new(&instance, &device), _entry: entry, device, layout, name })
        }
    }

    pub fn compile(&self, source: &str) -> Result<Compiled> {
        let code = spirv(source)?;
        // SAFETY: as in `open`. The statistics that are read are whole numbers, and each text gets the room it asked for.
        unsafe {
            let module = self.device.create_shader_module(&vk::ShaderModuleCreateInfo::default().code(&code), None)?;
            let stage = vk::PipelineShaderStageCreateInfo::default().stage(vk::ShaderStageFlags::COMPUTE);
            let flags = vk::PipelineCreateFlags::CAPTURE_STATISTICS_KHR
                | vk::PipelineCreateFlags::CAPTURE_INTERNAL_REPRESENTATIONS_KHR;
            let wanted = vk::ComputePipelineCreateInfo::default().stage(stage.module(module).name(c"main"));
            let pipelines = self.device.create_compute_pipelines(
                vk::PipelineCache::null(),
                &[wanted.layout(self.layout).flags(flags)],
                None,
            );
            let executable =
                vk::PipelineExecutableInfoKHR::default().pipeline(pipelines.map_err(|(_, error)| error)?[0]);

            let statistics = self.executables.get_pipeline_executable_statistics(&executable)?;
            let statistic = |name: &std::ffi::CStr| {
                let found = statistics.iter().find(|statistic| statistic.name_as_c_str() == Ok(name));
                found.map(|statistic| statistic.value.u64).ok_or(format!("the driver does not count {name:?}"))
            };
            let mut texts = self.executables.get_pipeline_executable_internal_representations(&executable)?;
            let mut rooms: Vec<Vec<u8>> = texts.iter().map(|text| vec![0; text.data_size]).collect();
            texts.iter_mut().zip(&mut rooms).for_each(|(text, room)| text.p_data = room.as_mut_ptr().cast());
            let fill = self.executables.fp().get_pipeline_executable_internal_representations_khr;
            fill(self.device.handle(), &executable, &mut (texts.len() as u32), texts.as_mut_ptr()).result()?;
            let assembly = texts.iter().position(|text| text.name_as_c_str() == Ok(c"Assembly"));
            Ok(Compiled {
                registers: statistic(c"VGPRs")?,
                spills: statistic(c"Spilled VGPRs")? + statistic(c"Spilled SGPRs")?,
                assembly: String::from_utf8_lossy(&rooms[assembly.ok_or("the driver shows no assembly")?]).into_owned(),
            })
        }
    }
}
