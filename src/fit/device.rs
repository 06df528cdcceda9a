use std::sync::Arc;
pub fn open(_c: crate::options::Device, data: &Arc<crate::data::Rows>, _s: &crate::model::Shape, _o: &mut dyn FnMut(super::Event)) -> crate::error::Result<(Box<dyn crate::compute::Device>, String)> {
    if crate::knob("F64", 0.0) > 0.0 { return Ok((Box::new(crate::compute::cpu::Cpu::<f64>::new(data.clone())), "cpu".into())); }
    Ok((Box::new(crate::compute::cpu::Cpu::<f32>::new(data.clone())), "cpu".into()))
}
