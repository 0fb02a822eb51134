#[derive(Default)]
pub struct Shells;
impl Shells {
    pub fn prepare_spare(&self) {}
}
