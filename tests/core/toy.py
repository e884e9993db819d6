"""The smallest estimator on the shared core: a linear decoder behind an encoder."""

import torch
from sklearn.base import TransformerMixin

from sklearn_rep import _core


class Reconstruction(_core.Objective):
    def __init__(self, encoder, rows, random):
        super().__init__()
        self.encoder, self.rows = encoder, rows
        self.features = _core.CachingEncoder(encoder, rows.__getitem__, len(rows))
        self.decoder = _core.linear(2, rows.width, random)

    def forward(self, index, weights=None):
        z = self.features(index)
        errors = (self.decoder(z) - self.rows[index]).square().mean(dim=1)
        return {"loss": _core.weighted_mean(errors, weights), "size": z.square().mean()}


class Autoencoder(TransformerMixin, _core.NeuralEstimator):
    """It holds out the last `n_held_out` rows.

    `phases` has, for each phase, the factors on the rates of "encoder" and "decoder".
    """

    def __init__(
        self,
        encoder="mlp",
        hidden_layer_sizes=(16,),
        input_shape=None,
        channels_last=False,
        input_scaling="auto",
        max_epochs="auto",
        batch_size=32,
        learning_rate="auto",
        phases=({"encoder": 1, "decoder": 1},),
        n_held_out=0,
        patience=None,
        warm_start=False,
        callbacks=None,
        verbose=0,
        device="auto",
        random_state=0,
    ):
        self.encoder = encoder
        self.hidden_layer_sizes = hidden_layer_sizes
        self.input_shape = input_shape
        self.channels_last = channels_last
        self.input_scaling = input_scaling
        self.max_epochs = max_epochs
        self.batch_size = batch_size
        self.learning_rate = learning_rate
        self.phases = phases
        self.n_held_out = n_held_out
        self.patience = patience
        self.warm_start = warm_start
        self.callbacks = callbacks
        self.verbose = verbose
        self.device = device
        self.random_state = random_state

    def _run(self, X, sample_weight, max_epochs, stream):
        X = self._fit_table(_core.check_fit_input(self, X))
        weights = None
        if sample_weight is not None:
            weights = _core.check_weights(sample_weight, X)
        random = self._random(X)
        scaling = _core.Preprocessing(
            scaler=lambda X: _core.Preprocessor.standardising(X, weights)
        )
        rows, encoder = self._start_encoder(X, _core.Layers(2), scaling, random)
        objective = Reconstruction(encoder, rows, random)
        self._resume(objective)

        n_training, held_out = len(rows) - self.n_held_out, None
        if self.n_held_out:
            last = torch.arange(n_training, len(rows), device="cpu")
            held_out = _core.HeldOut(last.split(self.batch_size), self.patience)
        schedule = _core.Schedule.plan(max_epochs, n_training, self.batch_size, 20)
        batches = _core.shuffled_batches(n_training, schedule.batch_size, random)
        phases = [
            _core.Phase(
                objective,
                batches,
                schedule,
                self._rate(0.01),
                trained={getattr(objective, name): f for name, f in factors.items()},
                held_out=held_out,
            )
            for factors in self.phases
        ]
        self._train(phases, random, weights=weights, stream=stream)
        return self

    @_core.fitting
    def fit(self, X, y=None, sample_weight=None):
        return self._run(X, sample_weight, self.max_epochs, stream=False)

    @_core.fitting
    def partial_fit(self, X, y=None, sample_weight=None):
        return self._run(X, sample_weight, 1, stream=True)

    def transform(self, X):
        X = _core.check_predict_input(self, X)
        return self._encode(X).astype(_core.output_dtype(X), copy=False)
