//! Loops that reduce along the columns of a row-major matrix, with their sums in registers.

/// Runs `$body` for each group of 16 columns, then for a group of 8, then for each remaining
/// column.
///
/// In `$body`, `$vector` is the group's vector type, `$load!(row)` reads the group's elements of
/// a row, and `$store!(row, vector)` writes them.
macro_rules! for_each_column_group {
    ($simd:ident, $column_count:ident, |$vector:ident, $load:ident, $store:ident| $body:block) => {{
        macro_rules! for_each_group_of_size {
            ($group_vector:ident, $size:literal, $columns:expr) => {
                for column in $columns.step_by($size) {
                    use fearless_simd::$group_vector as $vector;
                    macro_rules! $load {
                        ($row:expr) => {
                            match $size {
                                1 => $vector::splat($simd, $row[column]),
                                _ => $vector::from_slice($simd, &$row[column..][..$size]),
                            }
                        };
                    }
                    macro_rules! $store {
                        ($row:expr, $values:expr) => {{
                            let values: $vector<_> = $values;
                            $row[column..][..$size].copy_from_slice(&values.as_slice()[..$size])
                        }};
                    }
                    $body
                }
            };
        }
        for_each_group_of_size!(f32x16, 16, (0..$column_count / 16 * 16));
        for_each_group_of_size!(f32x8, 8, ($column_count / 16 * 16..$column_count / 8 * 8));
        for_each_group_of_size!(f32x4, 1, ($column_count / 8 * 8..$column_count));
    }};
}

pub(crate) use for_each_column_group;
