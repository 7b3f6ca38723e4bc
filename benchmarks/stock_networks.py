"""The three deep families as scikit-learn classifiers, built from the libraries' stock modules."""

import contextlib
import io

import numpy as np
import torch
from pytorch_tabnet.tab_model import TabNetClassifier
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.model_selection import train_test_split
from torch import nn

MAX_EPOCHS, PATIENCE, BATCH_SIZE = 100, 10, 64
WIDTH, HEAD_COUNT, LAYER_COUNT = 32, 8, 3


class EarlyStoppingClassifier(ClassifierMixin, BaseEstimator):
    classes_ = np.array([0, 1])

    def fit(self, x, y):
        rows = train_test_split(np.arange(len(y)), test_size=0.1, stratify=y, random_state=0)
        self.network_ = self.train_network(*((x[indices], y[indices]) for indices in rows))
        return self

    def predict(self, x):
        return self.predict_proba(x).argmax(axis=1)


class StockTabNet(EarlyStoppingClassifier):
    def __init__(self, width=8, steps=3):
        self.width, self.steps = width, steps

    def train_network(self, training, validation):
        network = TabNetClassifier(
            n_d=self.width, n_a=self.width, n_steps=self.steps, mask_type="entmax", verbose=0
        )
        with contextlib.redirect_stdout(io.StringIO()):
            network.fit(
                *training,
                eval_set=[validation],
                eval_metric=["logloss"],
                max_epochs=MAX_EPOCHS,
                patience=PATIENCE,
                batch_size=BATCH_SIZE,
                virtual_batch_size=BATCH_SIZE // 2,
                compute_importance=False,
            )
        return network

    def predict_proba(self, x):
        return self.network_.predict_proba(x)


class ColumnTransformerNetwork(nn.Module):
    """A token per column. FT-Transformer reads a leading CLS token, and TabTransformer reads all tokens."""

    def __init__(self, column_count, has_cls, dropout):
        super().__init__()
        self.has_cls = has_cls
        self.tokens = nn.Parameter(torch.randn(2, has_cls + column_count, WIDTH) / np.sqrt(WIDTH))
        options = {"batch_first": True, "norm_first": has_cls}
        self.encoder = nn.Sequential(
            *(
                nn.TransformerEncoderLayer(WIDTH, HEAD_COUNT, 2 * WIDTH, dropout, **options)
                for _ in range(LAYER_COUNT)
            )
        )
        hidden = nn.LayerNorm(WIDTH) if has_cls else nn.Linear(column_count * WIDTH, 2 * WIDTH)
        self.head = nn.Sequential(hidden, nn.ReLU(), nn.Linear(WIDTH if has_cls else 2 * WIDTH, 2))

    def forward(self, x):
        offsets, slopes = self.tokens
        encoded = self.encoder(offsets + slopes * nn.functional.pad(x, (int(self.has_cls), 0)).unsqueeze(2))
        return self.head(encoded[:, 0] if self.has_cls else encoded.flatten(1))


class StockTransformer(EarlyStoppingClassifier):
    def __init__(self, has_cls=False, learning_rate=1e-3, dropout=0.1):
        self.has_cls, self.learning_rate, self.dropout = has_cls, learning_rate, dropout

    def train_network(self, training, validation):
        torch.manual_seed(0)
        (x, y), (validation_x, validation_y) = (map(torch.as_tensor, pair) for pair in (training, validation))
        network = ColumnTransformerNetwork(x.shape[1], self.has_cls, self.dropout)
        optimizer, losses = torch.optim.Adam(network.parameters(), lr=self.learning_rate), []
        while len(losses) < MAX_EPOCHS and (not losses or len(losses) - np.argmin(losses) <= PATIENCE):
            for rows in torch.randperm(len(y)).split(BATCH_SIZE):
                optimizer.zero_grad()
                nn.functional.cross_entropy(network.train()(x[rows]), y[rows]).backward()
                optimizer.step()
            with torch.inference_mode():
                losses.append(nn.functional.cross_entropy(network.eval()(validation_x), validation_y).item())
            if losses[-1] == min(losses):
                best_state = {name: value.clone() for name, value in network.state_dict().items()}
        network.load_state_dict(best_state)
        return network

    def predict_proba(self, x, with_dropout=False):
        with torch.inference_mode():
            return self.network_.train(with_dropout)(torch.as_tensor(x)).softmax(1).numpy()
