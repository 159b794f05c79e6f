"""The support vectors of an SVM, read from its certificate."""

from functools import cached_property

import numpy as np
from sklearn.utils.validation import check_is_fitted

from linsep.certificates.certificate import Certificate
from linsep.certificates.duals import dual_coefficients, support
from linsep.estimators.certified import CertifiedClassifier
from linsep.inputs.training_set import TrainingSet
from linsep.runtime.arrays import Floats


class SupportVectorClassifier(CertifiedClassifier):
    @cached_property
    def dual_coef_(self) -> Floats:
        """α y for each plane and each row of `support_`.

        It is made when first read, since one-vs-one over many classes makes it large.
        """
        check_is_fitted(self)
        return dual_coefficients(self.certificate_, self._support_labels)

    def _keep(self, training: TrainingSet, planes: Floats, certificate: Certificate) -> None:
        super()._keep(training, planes, certificate)
        self.support_ = support(certificate)
        rows = self.support_ if training.kept is None else training.kept.searchsorted(self.support_)
        self._support_labels = training.labels[rows].astype(np.min_scalar_type(self.classes_.size))
        vars(self).pop("dual_coef_", None)
