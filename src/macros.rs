//! Declarations for values that come from the provider, which may know more of them than we do.

/// A constant of the bindings by its name, or a number that not every ABI has a name for.
macro_rules! raw_value {
    ($name:ident) => {
        amdf_sys::$name
    };
    ($number:literal) => {
        $number
    };
}

/// A C enumeration whose unknown values are kept and printable.
macro_rules! open_enum {
    ($($(#[$meta:meta])* $name:ident { $($(#[$doc:meta])* $item:ident = $value:tt,)* })*) => {$(
        $(#[$meta])*
        #[derive(Clone, Copy, PartialEq, Eq, Hash)]
        pub struct $name(u32);

        impl $name {
            $($(#[$doc])* pub const $item: Self = Self($crate::macros::raw_value!($value));)*

            /// Wraps a value of the C ABI, known to this crate or not.
            pub const fn from_raw(raw: u32) -> Self {
                Self(raw)
            }

            /// The value as the C ABI has it.
            pub const fn raw(self) -> u32 {
                self.0
            }
        }

        impl std::fmt::Display for $name {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                match *self {
                    $(Self::$item => f.pad(stringify!($item)),)*
                    Self(raw) => f.pad(&format!("unknown({raw})")),
                }
            }
        }

        impl std::fmt::Debug for $name {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                std::fmt::Display::fmt(self, f)
            }
        }
    )*};
}

/// A C bit set whose unknown bits are kept and printable.
macro_rules! open_flags {
    ($(
        $(#[$meta:meta])*
        $name:ident: $bits:ty { $($(#[doc = $doc:literal])* $item:ident = $value:ident,)* }
    )*) => {$(
        bitflags::bitflags! {
            $(#[$meta])*
            #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
            pub struct $name: $bits {
                $($(#[doc = $doc])* const $item = amdf_sys::$value;)*
                const _ = !0;
            }
        }

        impl std::fmt::Display for $name {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                if self.is_empty() {
                    return f.write_str("none");
                }
                bitflags::parser::to_writer(self, f)
            }
        }
    )*};
}

/// A record of plain facts, with a getter for each, so that it can grow without a break.
///
/// A getter returns a copy, unless the field names a borrowed type: `name: String => &str`.
macro_rules! facts {
    ($(
        $(#[$meta:meta])*
        $name:ident { $($(#[$doc:meta])* $field:ident: $type:ty $(=> $borrowed:ty)?,)* }
    )*) => {$(
        $(#[$meta])*
        #[derive(Clone, Debug, PartialEq, Eq)]
        pub struct $name {
            $(pub(crate) $field: $type,)*
        }

        impl $name {
            $($crate::macros::getter! { $(#[$doc])* $field: $type $(=> $borrowed)? })*
        }
    )*};
}

macro_rules! getter {
    ($(#[$doc:meta])* $field:ident: $type:ty) => {
        $(#[$doc])* pub fn $field(&self) -> $type { self.$field }
    };
    ($(#[$doc:meta])* $field:ident: $type:ty => $borrowed:ty) => {
        $(#[$doc])* pub fn $field(&self) -> $borrowed { &self.$field }
    };
}

pub(crate) use {facts, getter, open_enum, open_flags, raw_value};
