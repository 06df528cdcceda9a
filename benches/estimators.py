"""The estimators, with a quick effort, on two tables that come with scikit-learn."""

import warnings

from sklearn.datasets import load_breast_cancer, load_diabetes
from sklearn.model_selection import cross_val_score

from dhgp import DHGPClassifier, DHGPRegressor, DHGPWarning

warnings.simplefilter("ignore", DHGPWarning)
errors = cross_val_score(
    DHGPRegressor(effort="quick"), *load_diabetes(return_X_y=True), cv=5, scoring="neg_root_mean_squared_error"
)
print(f"diabetes: five-fold RMSE {-errors.mean():.1f}")
areas = cross_val_score(DHGPClassifier(effort="quick"), *load_breast_cancer(return_X_y=True), cv=3, scoring="roc_auc")
print(f"breast cancer: three-fold AUC {areas.mean():.4f}")
