//! Enums whose values are words in a manifest.

/// One of a fixed set of words, such as the keys of a table.
pub(crate) trait Keyword: Copy + 'static {
    const ALL: &[Self];

    /// The word as it is written in a manifest.
    fn name(self) -> &'static str;

    /// The variant's doc comment, which editors show through the JSON schema.
    #[cfg(test)]
    fn description(self) -> &'static str;

    fn named(name: &str) -> Option<Self> {
        Self::ALL.iter().copied().find(|key| key.name() == name)
    }

    fn names() -> Vec<&'static str> {
        Self::names_where(|_| true)
    }

    fn names_where(keep: impl Fn(Self) -> bool) -> Vec<&'static str> {
        Self::ALL.iter().copied().filter(|key| keep(*key)).map(Self::name).collect()
    }
}

/// Defines enums that are [`Keyword`]s.
macro_rules! keys {
    ($($(#[$about:meta])* $vis:vis enum $table:ident { $($(#[doc = $doc:literal])+ $key:ident = $name:literal,)+ })+) => {$(
        #[derive(Clone, Copy, PartialEq)]
        $(#[$about])*
        $vis enum $table {
            $($(#[doc = $doc])+ $key,)+
        }

        impl $crate::syntax::Keyword for $table {
            const ALL: &[Self] = &[$(Self::$key),+];

            fn name(self) -> &'static str {
                match self {
                    $(Self::$key => $name,)+
                }
            }

            #[cfg(test)]
            fn description(self) -> &'static str {
                match self {
                    $(Self::$key => concat!($($doc),+).trim(),)+
                }
            }
        }
    )+};
}
pub(crate) use keys;
