//! Brackets the step size and the weight decay on grids, from any distance, before a model can
//! help. All distances are natural logs of factors.

use super::hyperparameters::Hyperparameters;
use super::trials::{TrialLog, TrialRequest};
use crate::statistics::Rank;
use dsl::{Constant, WEIGHT_DECAY};

// The distances between neighboring trials.
const STEP_SIZE_STRIDE: f64 = std::f64::consts::LN_10 / 2.0;
const WEIGHT_DECAY_STRIDE: f64 = 1.5;
/// The first weight decay that is tried shrinks the weights by this log factor over a run.
const INITIAL_SHRINKAGE: f64 = 0.5;
/// A step size learns if its fitness is this far below that of the untrained models.
const MIN_LEARNING_GAIN: f64 = 0.08;
/// While no step size learns, the grid grows by this many strides on both sides.
const EXPLORATION_STRIDE_COUNT: f64 = 3.0;
const MAX_EXPLORATION_POINT_COUNT: usize = 13;
/// Ends a scan whose points cost no trials, because they are all the same program.
const MAX_GRID_POINT_COUNT: usize = 100;

/// A grid over one constant.
struct GridScan {
    constant: Constant,
    stride: f64,
    /// The grid does not grow below this offset.
    min_offset: f64,
    /// A point with a higher fitness has not learned.
    max_learned_fitness: f64,
}

#[derive(Clone, Copy)]
struct GridPoint {
    /// In strides from the constant's initial value.
    offset: f64,
    rank: Rank,
}

pub(super) async fn scan_step_size(
    log: &mut TrialLog,
    start: &Hyperparameters,
    untrained_fitness: f64,
) {
    let mut constant = start.get_step_size();
    if constant.value == 0.0 {
        constant.value = 1e-3;
    }
    let scan = GridScan {
        constant,
        stride: STEP_SIZE_STRIDE,
        min_offset: f64::NEG_INFINITY,
        max_learned_fitness: untrained_fitness - MIN_LEARNING_GAIN,
    };
    scan_grid(log, start, scan).await;
}

/// `unit_shrinkage` is the log factor by which a weight decay of 1 shrinks the weights over a run.
pub(super) async fn scan_weight_decay(
    log: &mut TrialLog,
    start: &Hyperparameters,
    unit_shrinkage: f64,
) {
    let mut constant = start
        .program
        .find_constant(WEIGHT_DECAY)
        .expect("the weight decay has been named");
    constant.value = if constant.value < 0.0 { -1.0 } else { 1.0 };
    constant.value = constant.compute_scaled_value(INITIAL_SHRINKAGE / unit_shrinkage, 1);
    if constant.value.is_finite() {
        let scan = GridScan {
            constant,
            stride: WEIGHT_DECAY_STRIDE,
            // All smaller values act like no decay.
            min_offset: -2.0,
            max_learned_fitness: f64::MAX,
        };
        scan_grid(log, start, scan).await;
    }
}

/// Grows a grid until its best point has both neighbors, then tries the vertex of the parabola
/// through those three.
async fn scan_grid(log: &mut TrialLog, start: &Hyperparameters, scan: GridScan) {
    if dsl::analysis::is_frozen(&start.program, &scan.constant) {
        log.evaluate_points(TrialRequest::new(vec![start.clone()]))
            .await;
        return;
    }
    let mut center = start.clone();
    center
        .program
        .set_constant(&scan.constant, scan.constant.value);
    let create_point = |offset: f64| center.scale_constant(&scan.constant, offset * scan.stride);
    let mut grid: Vec<GridPoint> = Vec::new();
    let mut offsets: Vec<f64> = vec![0.0, 1.0, -1.0];
    let best_index = loop {
        let points = offsets.iter().copied().map(create_point).collect();
        let extend_outward = |distance: f64| {
            let outer_offsets = offsets.iter().filter(|offset| **offset != 0.0);
            outer_offsets.map(move |offset| offset + distance.copysign(*offset))
        };
        let likely_points = [1.0, 2.0]
            .into_iter()
            .flat_map(extend_outward)
            .filter(|offset| *offset >= scan.min_offset)
            .map(create_point)
            .collect();
        let indices = log
            .evaluate_points(TrialRequest {
                points,
                likely_points,
            })
            .await;
        let ranks = indices.into_iter().map(|index| log.trials[index].rank);
        grid.extend(
            std::iter::zip(offsets, ranks).map(|(offset, rank)| GridPoint { offset, rank }),
        );
        grid.sort_by(|a, b| a.offset.total_cmp(&b.offset));
        let Some(best_index) =
            (0..grid.len()).min_by(|&a, &b| grid[a].rank.total_cmp(&grid[b].rank))
        else {
            return;
        };
        if log.count_remaining_trials() == 0 || grid.len() > MAX_GRID_POINT_COUNT {
            return;
        }
        let GridPoint { offset, rank } = grid[best_index];
        let last_index = grid.len() - 1;
        let has_learned = rank.mean_log_loss <= scan.max_learned_fitness;
        offsets = if !has_learned && grid.len() < MAX_EXPLORATION_POINT_COUNT {
            // The differences between these points are noise, so they give no direction.
            vec![
                grid[0].offset - EXPLORATION_STRIDE_COUNT,
                grid[last_index].offset + EXPLORATION_STRIDE_COUNT,
            ]
        } else if best_index == 0 && offset <= scan.min_offset {
            return;
        } else if best_index == 0 {
            vec![offset - 1.0]
        } else if best_index == last_index {
            vec![offset + 1.0]
        } else if grid[best_index + 1].offset - grid[best_index - 1].offset > 2.0 {
            let is_new = |neighbor: &f64| grid.iter().all(|point| point.offset != *neighbor);
            [offset - 1.0, offset + 1.0]
                .into_iter()
                .filter(is_new)
                .collect()
        } else {
            break best_index;
        };
    };
    let vertex = find_vertex(grid[best_index - 1], grid[best_index], grid[best_index + 1]);
    log.evaluate_points(TrialRequest::new(vec![create_point(vertex)]))
        .await;
}

/// Returns the offset of the parabola's minimum, or of the midpoint of `left` and `middle` if the
/// points differ in their divergence counts.
fn find_vertex(left: GridPoint, middle: GridPoint, right: GridPoint) -> f64 {
    let compute_slope = |a: GridPoint, b: GridPoint| {
        (b.rank.mean_log_loss - a.rank.mean_log_loss) / (b.offset - a.offset)
    };
    let left_slope = compute_slope(left, middle);
    let right_slope = compute_slope(middle, right);
    let midpoint = (left.offset + middle.offset) / 2.0;
    let vertex =
        midpoint - left_slope / (right_slope - left_slope) * (right.offset - left.offset) / 2.0;
    let is_comparable = [left, right]
        .iter()
        .all(|point| point.rank.divergence_count == middle.rank.divergence_count);
    if is_comparable && vertex.is_finite() {
        vertex
    } else {
        midpoint
    }
}
