//! What remembered tasks leave. `bundles` says which tasks have left files together, `storing` puts those into the cache,
//! `fit` and `modes` say whether they may be put back here, and `putting_back` does that.

mod bundles;
mod entry;
mod fit;
mod keeper;
mod makers;
mod modes;
mod printed;
mod putting_back;
mod storing;

pub use self::bundles::bundles;
pub use self::keeper::{Keeper, Trust};
pub use self::printed::Printed;
pub use self::putting_back::Refusal;
