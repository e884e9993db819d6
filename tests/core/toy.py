"""The smallest estimator on the shared core: a linear decoder behind an encoder."""

from sklearn.base import TransformerMixin

from sklearn_rep import _core


class Reconstruction(_core.Objective):
    def __init__(self, encoder, rows, random):
        super().__init__()
        self.encoder, self.rows = encoder, rows
        self.decoder = _core.linear(2, rows.width, random)

    def forward(self, index):
        x = self.rows[index]
        z = self.encoder(x)
        return {
            "loss": (self.decoder(z) - x).square().mean(),
            "size": z.square().mean(),
        }


class Autoencoder(TransformerMixin, _core.NeuralEstimator):
    def __init__(
        self,
        encoder="mlp",
        hidden_layer_sizes=(16,),
        input_shape=None,
        channels_last=False,
        max_epochs="auto",
        batch_size=32,
        learning_rate=0.01,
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
        self.max_epochs = max_epochs
        self.batch_size = batch_size
        self.learning_rate = learning_rate
        self.warm_start = warm_start
        self.callbacks = callbacks
        self.verbose = verbose
        self.device = device
        self.random_state = random_state

    def _run(self, X, max_epochs, stream):
        X = _core.check_fit_input(self, X)
        random = self._random(X)
        rows, encoder = self._start(X, 2, random)
        schedule = _core.Schedule.plan(max_epochs, len(rows), self.batch_size, 20)
        batches = _core.shuffled_batches(len(rows), schedule.batch_size, random)
        objective = Reconstruction(encoder, rows, random)
        self._train(objective, batches, schedule, random, stream=stream)
        return self

    @_core.fitting
    def fit(self, X, y=None):
        return self._run(X, self.max_epochs, stream=False)

    @_core.fitting
    def partial_fit(self, X, y=None):
        return self._run(X, 1, stream=True)

    def transform(self, X):
        X = _core.check_predict_input(self, X)
        return self._encode(X).astype(_core.output_dtype(X), copy=False)
