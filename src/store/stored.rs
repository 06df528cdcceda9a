//! The link between a struct of the stored format and the type that the program works with.

/// A plain value as a file holds it. Its names and its shape are part of the format, and never change.
pub trait Stored {
    /// What the program works with.
    type Live;

    fn store(live: &Self::Live) -> Self;

    fn restore(self) -> Self::Live;
}

/// Declares stored structs. A field reads `stored_name: StoredType => field_in_memory`, and `..rest` gives the fields
/// that are not stored. A field that an earlier format lacks needs a `#[serde(default)]` that says what it meant then.
macro_rules! stored {
    ($($(#[$doc:meta])* struct $name:ident for $live:ty {
        $($(#[$attribute:meta])* $key:ident: $type:ty => $field:ident,)*
        $(..$rest:expr)?
    })*) => {$(
        $(#[$doc])*
        #[derive(serde::Serialize, serde::Deserialize)]
        pub struct $name {
            $($(#[$attribute])* $key: $type,)*
        }

        impl $crate::store::stored::Stored for $name {
            type Live = $live;

            fn store(live: &$live) -> Self {
                Self { $($key: <$type>::store(&live.$field),)* }
            }

            fn restore(self) -> $live {
                type Live = $live;
                Live { $($field: self.$key.restore(),)* $(..$rest)? }
            }
        }
    )*};
}
pub(crate) use stored;

macro_rules! stored_as_they_are {
    ($($type:ty),*) => {$(
        impl Stored for $type {
            type Live = Self;

            fn store(live: &Self) -> Self {
                live.clone()
            }

            fn restore(self) -> Self {
                self
            }
        }
    )*};
}

stored_as_they_are!(
    bool,
    u8,
    u32,
    u64,
    usize,
    f64,
    String,
    serde_bytes::ByteBuf,
    std::path::PathBuf,
    std::time::Duration,
    crate::data::FailedRow,
    crate::random::Stream
);
// Their serialised forms are there for the format alone.
stored_as_they_are!(
    super::Pattern,
    super::Effects,
    super::Stack,
    crate::data::Schema,
    crate::options::Recipe,
    crate::linear::LinearPart
);
// These are public, and so are their serialised forms, which therefore cannot change either.
stored_as_they_are!(
    crate::Arithmetic,
    crate::Compress,
    crate::DateOrder,
    crate::Device,
    crate::Knots,
    crate::Effort,
    crate::Likelihood,
    crate::Transform,
    crate::Linear,
    crate::Local,
    crate::Members,
    crate::Noise,
    crate::Prior,
    crate::Scale,
    crate::Size,
    crate::Tau
);
stored_as_they_are!(crate::Format, crate::Outlier, crate::Stop, crate::Structure, crate::Validation);

impl<S: Stored> Stored for Vec<S> {
    type Live = Vec<S::Live>;

    fn store(live: &Self::Live) -> Self {
        live.iter().map(S::store).collect()
    }

    fn restore(self) -> Self::Live {
        self.into_iter().map(S::restore).collect()
    }
}

impl<S: Stored> Stored for Option<S> {
    type Live = Option<S::Live>;

    fn store(live: &Self::Live) -> Self {
        live.as_ref().map(S::store)
    }

    fn restore(self) -> Self::Live {
        self.map(S::restore)
    }
}

impl<S: Stored, const N: usize> Stored for [S; N] {
    type Live = [S::Live; N];

    fn store(live: &Self::Live) -> Self {
        live.each_ref().map(S::store)
    }

    fn restore(self) -> Self::Live {
        self.map(S::restore)
    }
}

macro_rules! stored_tuple {
    ($($part:ident $index:tt),*) => {
        impl<$($part: Stored),*> Stored for ($($part,)*) {
            type Live = ($($part::Live,)*);

            fn store(live: &Self::Live) -> Self {
                ($($part::store(&live.$index),)*)
            }

            fn restore(self) -> Self::Live {
                ($(self.$index.restore(),)*)
            }
        }
    };
}

stored_tuple!(A 0, B 1);
stored_tuple!(A 0, B 1, C 2);

/// Declares a stored form of one unnamed field, with its conversions each way.
macro_rules! stored_newtype {
    ($(#[$doc:meta])* $name:ident($type:ty) for $live:ty, $store:expr, $restore:expr) => {
        $(#[$doc])*
        #[derive(serde::Serialize, serde::Deserialize)]
        pub struct $name(pub $type);

        impl $crate::store::stored::Stored for $name {
            type Live = $live;

            fn store(live: &$live) -> Self {
                let store: fn(&$live) -> $type = $store;
                Self(store(live))
            }

            fn restore(self) -> $live {
                let restore: fn($type) -> $live = $restore;
                restore(self.0)
            }
        }
    };
}
pub(crate) use stored_newtype;
