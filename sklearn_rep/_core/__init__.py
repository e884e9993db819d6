"""What the methods share. Nothing here is public."""

from ._base import Estimator, fitting, forget
from ._chunks import as_float64, column_moments, dense_chunks, row_slices
from ._device import CPU, to_numpy, to_tensor
from ._inference import restore_encoder
from ._neighbors import nearest_neighbors
from ._networks import RowsToImages, linear, mlp, output_width, set_weights
from ._neural import NeuralEstimator
from ._random import Random
from ._rows import Rows
from ._scaling import Scaling, ScalingLayer, add_pca, apply_scaling, fit_scaling
from ._sklearn import (
    HasMethods,
    Interval,
    StrOptions,
    check_sample_weight,
    validate_params,
)
from ._training import History, Objective, Schedule, shuffled_batches, train
from ._validation import (
    check_fit_input,
    check_predict_input,
    encode_classes,
    from_tensor,
    output_dtype,
)
