"""What the methods share. Nothing here is public but `data_parallel`.

Imports point from `_estimator` to `_supervised` to `_training` to `_network` to
`_table` to `_data`, and from all six to the modules beside this one.
"""

from ._data._blocks import keep_at_hand, read_ahead
from ._data._chunks import (
    as_float64,
    by_chunks,
    dense_chunks,
    most_rows,
    row_slices,
    sparse_chunks,
    stored_width,
)
from ._data._folds import deal_folds
from ._data._graph import Edges, NeighborGraph, diffuse, diffusion_maps, transitions
from ._data._images import RowsToImages, checked_image_shape
from ._data._kmeans import kmeans, nearest_centre
from ._data._labelled import Labelled, as_array
from ._data._metric import METRICS, calls_for_cosine, graph_axes, metric_name
from ._data._moments import column_moments, effective_rank
from ._data._neighbors import nearest_neighbors
from ._data._pairs import neighbor_pairs, same_row_pairs
from ._data._preprocessor import Preprocessor, ScalingLayer, projected
from ._data._rows import Rows, in_batches, shuffled_batches
from ._data._sparse import WIDE, lay_out_by_column, linear_beside
from ._data._validation import (
    check_dense_size,
    check_weights,
    checked_loss_weights,
    class_factors,
    encode_classes,
    output_dtype,
    plain,
    positive_integers,
)
from ._data._views import (
    VIEW_NAMES,
    Augmentation,
    Views,
    augmented,
    changes_images,
    checked_augmentations,
)
from ._estimator._base import (
    TABLE_CONSTRAINTS,
    Estimator,
    FloatTransformerMixin,
    fitting,
    forget,
    on_device,
)
from ._estimator._migrations import rename_identity_encoder
from ._estimator._neural import NeuralEstimator
from ._estimator._on_features import Encoded, Labels, TakesPretrained
from ._estimator._pretrained import Pretrained
from ._estimator._saving import AddedLater, Attributes, Saved
from ._estimator._supervised import (
    VALIDATION_FRACTION,
    SupervisedEstimator,
    beside_linear,
)
from ._memory import chunk_size, in_parts, is_out_of_memory
from ._network._building import (
    check_layer_sizes,
    linear,
    linear_with,
    mlp,
    output_width,
    set_weights,
)
from ._network._derivatives import ExactDerivatives
from ._network._design import Layers, Preprocessing, changed_network
from ._network._frozen import Frozen, _Slot, copied_module
from ._network._inference import batch_rows, built_once, outputs_of, restore_encoder
from ._network._layers import flat_layers, is_plain, trunk_of
from ._network._members import MemberLayer, MemberMean, NumberLayer
from ._network._ramps import Blur
from ._network._sharing import Part, shared, summed_over_ranks
from ._network._trained import would_lose_by_training
from ._network._units import UnitsLayer
from ._pretrained._augmentations import (
    BY_NAME,
    add_noise,
    change_case,
    change_speed,
    typos,
)
from ._pretrained._backbone import Backbone
from ._pretrained._copies import ChangedFeatures, by_one_of, in_turn
from ._pretrained._tuning import (
    Change,
    Examples,
    Tuned,
    train,
    trainable,
)
from ._random import Random
from ._sklearn import HasMethods, Interval, StrOptions, validate_params
from ._supervised._objective import Judged, SupervisedObjective
from ._supervised._plan import Plan, auto_rate
from ._supervised._probe import FEWEST_UNITS, has_gained
from ._supervised._ridge import LinearPenalty
from ._supervised._task import Split, Task
from ._table._cells import row_keys
from ._table._codes import far_nines, missing_targets
from ._table._input import check_fit_input, check_predict_input
from ._table._layer import FillingLayer
from ._table._observations import Observations, independent_repeats, joined_units
from ._table._table import Table
from ._table._target import Target
from ._table._treatment import Treatment
from ._team import data_parallel
from ._tensors import (
    CPU,
    float64_device,
    from_tensor,
    identity_like,
    in_float64,
    sent,
    to_arrays,
    to_floats,
    to_numpy,
    to_tensor,
)
from ._training._budget import Budget
from ._training._cache import CachingEncoder
from ._training._history import History
from ._training._loop import Trainer
from ._training._phase import HeldOut, Objective, Phase, Schedule, weighted_mean
from ._warnings import warn
